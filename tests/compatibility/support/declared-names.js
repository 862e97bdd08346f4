// Compares two versions' .d.ts files through the TypeScript checker. It follows types and not their
// names, so an alias or an inherited member counts, as does a type that only a signature mentions.
import { join } from 'node:path';
import { createProgram, isLibrary, ts } from './typescript.js';
import { userProject } from './versions.js';

/**
 * Returns `found` and `missing`: the paths, such as `memlane Context.allocate(1).type`, that `old`
 * declares and that `now` does or does not.
 */
export function compareDeclarations(old, now, entries) {
  const imports = entries.map((entry) => `import '${entry}';`).join('\n');
  const folders = [old, now].map((version) => userProject(version, { 'main.ts': imports }));
  const [before, after] = folders.map((folder) => {
    const program = createProgram(folder, ['main.ts']);
    const checker = program.getTypeChecker();
    const { statements } = program.getSourceFile(join(folder, 'main.ts'));
    const modules = statements.map((node) => checker.getSymbolAtLocation(node.moduleSpecifier));
    return { checker, modules };
  });

  const [found, missing, queue, seen] = [[], [], [], new Map()];
  const record = (path, isPresent) => ((isPresent ? found : missing).push(path), isPresent);

  entries.forEach((entry, i) => {
    const exportsNow = exportsOf(after.checker, after.modules[i]);
    for (const [name, symbol] of exportsOf(before.checker, before.modules[i])) {
      const other = exportsNow.get(name);
      for (const [meaning, path, typeOf] of [
        [ts.SymbolFlags.Type, `${entry} ${name}`, 'getDeclaredTypeOfSymbol'],
        [ts.SymbolFlags.Value, `${entry} typeof ${name}`, 'getTypeOfSymbol'],
      ]) {
        if (symbol.flags & meaning && record(path, other?.flags & meaning))
          queue.push([path, before.checker[typeOf](symbol), after.checker[typeOf](other)]);
      }
    }
  });

  // The queue grows as it is read, so each pair of types is compared under its shortest path.
  for (const [path, ...nullable] of queue) {
    const types = [before, after].map(({ checker }, i) => asUsersSeeIt(checker, nullable[i]));
    if (seen.get(types[0])?.has(types[1])) continue;
    seen.set(types[0], (seen.get(types[0]) ?? new Set()).add(types[1]));
    const partsNow = partsOf(after.checker, types[1], () => true);
    for (const [step, part] of partsOf(before.checker, types[0], isMemlanes)) {
      const other = partsNow.get(step);
      const isHidden = other?.isProtected && !part.isProtected;
      if (record(path + step, other && !isHidden) && part.type && other.type)
        queue.push([path + step, part.type, other.type]);
    }
  }
  return { found, missing };
}

/** A program that names a generic type without arguments gets the default of each parameter. */
function asUsersSeeIt(checker, type) {
  const fallback = type.isTypeParameter() ? type.getDefault() : undefined;
  return checker.getNonNullableType(fallback ?? type);
}

function exportsOf(checker, module) {
  const resolve = (symbol) =>
    symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
  return new Map(module && checker.getExportsOfModule(module).map((s) => [s.name, resolve(s)]));
}

const isMemlanes = (node) => node && !isLibrary(node.getSourceFile().fileName);
const isPrivate = (node) => node && ts.getCombinedModifierFlags(node) & ts.ModifierFlags.Private;

/** A type's string choices, members, parameters, results and elements, by their step in a path. */
function partsOf(checker, type, isWanted) {
  const parts = new Map();
  for (const choice of type.isUnion() ? type.types : [type]) {
    if (choice.isStringLiteral()) parts.set(` '${choice.value}'`, {});
  }
  for (const member of checker.getPropertiesOfType(type)) {
    const [declaration] = member.declarations ?? [];
    if (!declaration || !isWanted(declaration)) continue;
    const flags = ts.getCombinedModifierFlags(declaration);
    const name = checker.symbolToString(member);
    // A key that is an unexported symbol only brands the type.
    if (isPrivate(declaration) || /^(#|\[(?!Symbol\.))/.test(name)) continue;
    const isProtected = Boolean(flags & ts.ModifierFlags.Protected);
    parts.set(`.${name}`, { type: checker.getTypeOfSymbol(member), isProtected });
  }
  // Of several overloads, the one with the most parameters is compared.
  const signatures = [...type.getCallSignatures(), ...type.getConstructSignatures()]
    .filter(({ declaration }) => isWanted(declaration) && !isPrivate(declaration))
    .sort((a, b) => a.parameters.length - b.parameters.length);
  for (const signature of signatures) {
    parts.set('()', { type: signature.getReturnType() });
    signature.parameters.forEach((parameter, i) =>
      parts.set(`(${i})`, { type: checker.getTypeOfSymbol(parameter) }),
    );
  }
  if (['Array', 'ReadonlyArray', 'Promise'].includes(type.symbol?.name))
    parts.set('<>', { type: checker.getTypeArguments(type)[0] });
  return parts;
}
