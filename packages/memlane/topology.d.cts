export * from '@memlane/topology';
