export * from '@memlane/transport/conformance';
