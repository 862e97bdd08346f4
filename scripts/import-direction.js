// ESLint configuration: a layer imports only the layers below it, and only by their names.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';

const root = fileURLToPath(new URL('..', import.meta.url));

/** From the lowest: each layer's files, and the names by which the layers above import it. */
const layers = [
  ['native/lib', 'native', 'native/internal'],
  ['packages/topology/src', 'topology'],
  ['packages/transport/src', 'transport', 'transport/internal'],
  ['packages/protocol/{src,scripts}', 'protocol'],
  ['packages/cli/{src,bin}', 'cli'],
];

/** Every form of import. no-restricted-imports would see only the first line's. */
const specifiers = [
  ':matches(ImportDeclaration, ExportAllDeclaration, ExportNamedDeclaration) > .source',
  ':matches(ImportExpression, TSImportType) > .source',
  'CallExpression[callee.name="require"] > .arguments',
  'CallExpression[callee.callee.name="createRequire"] > .arguments',
];

export const importDirection = layers.map(([folder], index) => {
  const allowed = layers.slice(0, index).flatMap(([, ...names]) => names);
  // A selector's regular expression cannot contain a slash, even an escaped one.
  const regex = `^(memlane(/|$)|@memlane/(?!(${allowed.join('|')})$))`.replaceAll('/', '\\x2f');
  const message = 'Import only a lower layer, by its name.';
  return {
    files: [`${folder}/**/*.{js,ts}`],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/resolver-next': [createNodeResolver({ extensionAlias: { '.js': ['.ts', '.js'] } })],
    },
    rules: {
      'no-restricted-syntax': [
        'error',
        { selector: `:matches(${specifiers})[value=/${regex}/]`, message },
        {
          selector: 'ImportExpression > :not(Literal).source',
          message: 'Import a string literal, so that its direction can be checked.',
        },
      ],
      'import-x/no-relative-packages': ['error', { commonjs: true }],
      'import-x/no-restricted-paths': [
        'error',
        {
          basePath: join(root, 'packages/transport/src'),
          zones: [{ target: 'domain', from: 'keys', message: 'domain/ must not depend on keys/.' }],
        },
      ],
    },
  };
});
