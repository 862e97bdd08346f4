// Writes the file that `require` loads for each export of a package, and its declarations. Both
// forward to the ES module, so a process that uses `import` and `require` has one copy of each class.
//
//   node scripts/commonjs-entries.js FOLDER...
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';

for (const folder of process.argv.slice(2)) {
  const { exports } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  for (const entry of Object.values(exports).filter((entry) => entry.require)) {
    const target = `'./${basename(entry.default)}'`;
    writeFileSync(join(folder, entry.require.default), `module.exports = require(${target});\n`);
    writeFileSync(
      join(folder, entry.require.types),
      `// @ts-ignore Under "module": "node16", TypeScript does not know that Node can require an ES module.\n` +
        `export * from ${target};\n`,
    );
  }
}
