#!/usr/bin/env node
await import('@memlane/native/built').catch(() => {
  console.error(
    'memlane: this copy was not built, because install scripts did not run. ' +
      'Install it from git again with scripts on, or install a release, which needs none.',
  );
  process.exit(1);
});
const { main } = await import('@memlane/cli');

process.exitCode = await main(process.argv.slice(2));
