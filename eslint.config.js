import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';
import { importDirection } from './scripts/import-direction.js';

const fakeableGlobals = [
  'setTimeout',
  'clearTimeout',
  'setInterval',
  'setImmediate',
  'queueMicrotask',
  'performance',
  'Date',
];
const fakeableModules = ['node:timers', 'node:timers/promises', 'node:perf_hooks'];
const fakeable = (names) =>
  names.map((name) => ({ name, message: "Test runners fake it. Use transport's base/timers.ts." }));

export default defineConfig(
  globalIgnores(['**/dist/', '**/build/']),
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ['tests/**', '**/test/**'], languageOptions: { globals: globals.mocha } },
  {
    files: ['**/*.{ts,cts}'],
    ignores: ['packages/memlane/**'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      // An aborted call rejects with its signal's reason, which may be anything.
      '@typescript-eslint/prefer-promise-reject-errors': [
        'error',
        { allowThrowingAny: true, allowThrowingUnknown: true },
      ],
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }],
    },
  },
  importDirection,
  {
    files: ['packages/{topology,transport,protocol}/src/**/*.ts'],
    ignores: ['packages/transport/src/base/timers.ts'],
    rules: {
      'no-restricted-globals': ['error', ...fakeable(fakeableGlobals)],
      'no-restricted-imports': ['error', ...fakeable(fakeableModules)],
      'no-restricted-properties': ['error', { property: 'nextTick' }, { property: 'hrtime' }],
    },
  },
);
