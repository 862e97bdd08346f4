import '@memlane/native/built';

export * from '@memlane/transport/conformance';
