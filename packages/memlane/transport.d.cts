export * from '@memlane/transport';
