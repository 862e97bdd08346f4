// Strict TypeScript over the built packages, as a user's project would see them.
import ts from 'typescript';
import { root } from './markdown.js';

const options = {
  strict: true,
  allowJs: true,
  checkJs: true,
  noEmit: true,
  noUncheckedSideEffectImports: true,
  target: ts.ScriptTarget.ES2022,
  lib: ['lib.es2023.d.ts', 'lib.esnext.disposable.d.ts'],
  module: ts.ModuleKind.NodeNext,
  moduleDetection: ts.ModuleDetectionKind.Force,
  types: ['node'],
};

/** Files on disk, by path. Every program has the standard library's and the packages' types. */
const parsed = new Map();

/** @param unsaved The text of files that are not on disk, by path. */
export function programOf(paths, unsaved = new Map()) {
  const host = ts.createCompilerHost(options);
  host.getCurrentDirectory = () => root;
  host.fileExists = (path) => unsaved.has(path) || ts.sys.fileExists(path);
  host.readFile = (path) => unsaved.get(path) ?? ts.sys.readFile(path);
  const parse = host.getSourceFile;
  host.getSourceFile = (path, ...rest) => {
    if (unsaved.has(path)) return parse(path, ...rest);
    if (!parsed.has(path)) parsed.set(path, parse(path, ...rest));
    return parsed.get(path);
  };
  return ts.createProgram([...paths, ...unsaved.keys()], options, host);
}
