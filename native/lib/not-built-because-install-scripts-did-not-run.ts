// `@memlane/native/built`, which each entry point of `memlane` imports first. An install from git
// with scripts off has no dist/. Node finds that while it links modules, before any code of ours
// can run, and reports only the name of the first missing file. So this file's name is the message.
export {};
