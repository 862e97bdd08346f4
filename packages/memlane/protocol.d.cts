export * from '@memlane/protocol';
