// Compares reference pages with the exports. These forms document something:
//
//   a table column headed Export     the exports in its cells
//   a column headed with `Type`s     each such type, and the members in its cells
//   `call(a, { b, c })` in either    all of that call's options
//   `Type { a, b }` anywhere         that type, and those members
//
// Elsewhere, `Type`, `Type.member` and `type.member(…)` must exist, and document nothing.

const leadingName = (span) => /^(\[[\w.]+\]|\w+)/.exec(span)?.[0] ?? span;
const namesInBraces = (span) =>
  /\{[^}]*\}/
    .exec(span)?.[0]
    .replace(/\[.*?\]/g, '')
    .match(/(?<=[{,]\s*)\w+/g) ?? [];

/** The ids of all that `memlane` exports, with the members and the options of each. */
function requiredBy(surface) {
  return [...surface]
    .filter(([, { isPublic }]) => isPublic)
    .flatMap(([name, exported]) => {
      const members = [...exported.members.values()].filter(({ isOurs }) => isOurs);
      const options = [exported, ...members].flatMap((call) => [...(call.options?.values() ?? [])]);
      return [name, ...members.map(({ id }) => id), ...options];
    });
}

export function checkReference(pages, { surface, isGlobal }) {
  const documented = new Set();
  const problems = [];

  function findExport(place, name) {
    if (!surface.has(name)) problems.push(`${place}: nothing exports ${name}`);
    return surface.get(name);
  }

  function findMember(place, type, name) {
    const member = surface.get(type).members.get(name);
    if (!member) problems.push(`${place}: ${type} has no ${name}`);
    return member;
  }

  /** Gives the ids of the options that the span spells out. */
  function optionsIn(place, span, call) {
    return namesInBraces(span).flatMap((name) => {
      const id = call?.options?.get(name);
      if (call && !id) problems.push(`${place}: ${span} has no option ${name}`);
      return id ?? [];
    });
  }

  function readSignature(place, span, call) {
    const ids = optionsIn(place, span, call);
    for (const id of ids) documented.add(id);
    if (ids.length === 0) return;
    for (const [name, id] of call.options) {
      if (!ids.includes(id)) problems.push(`${place}: ${span} leaves out ${name}`);
    }
  }

  function readColumn(heading, cells) {
    const types = heading.spans.filter((span) => surface.get(span)?.members.size > 0);
    for (const type of heading.text === 'Export' ? [undefined] : types) readCells(type, cells);
  }

  function readCells(type, cells) {
    documented.add(type);
    for (const { place, spans } of cells) {
      for (const span of spans) {
        const name = leadingName(span);
        const found = type ? findMember(place, type, name) : findExport(place, name);
        documented.add(found?.id ?? name);
        if (span.includes('(')) readSignature(place, span, found);
      }
    }
  }

  const typeOf = (receiver) =>
    [...surface.keys()].find(
      (name) => name.toLowerCase() === receiver.toLowerCase() && surface.get(name).members.size > 0,
    );

  function readSpan({ place, span }) {
    const [, name, rest] = /^(\w*)(.*)/s.exec(span);
    const type = typeOf(name);
    if (type && /^\.\w/.test(rest)) {
      optionsIn(place, span, findMember(place, type, leadingName(rest.slice(1))));
    } else if (rest.startsWith('(') && surface.get(name)?.options) {
      optionsIn(place, span, surface.get(name));
    } else if (/^[A-Z][a-z]/.test(name) && rest.startsWith(' {') && findExport(place, name)) {
      documented.add(name);
      for (const field of namesInBraces(rest)) documented.add(findMember(place, name, field)?.id);
    } else if (/^[A-Z][a-z][A-Za-z]*$/.test(span) && !isGlobal(span) && !(span in globalThis)) {
      findExport(place, span);
    }
  }

  for (const { tables, spans } of pages) {
    for (const [header, ...rows] of tables) {
      header.cells.forEach((heading, column) => {
        readColumn(
          heading,
          rows.map(({ place, cells }) => ({ place, ...cells[column] })),
        );
      });
    }
    spans.forEach(readSpan);
  }
  const missing = requiredBy(surface).filter((id) => !documented.has(id));
  return [...new Set([...problems, ...missing.map((id) => `${id} is not in the reference`)])];
}
