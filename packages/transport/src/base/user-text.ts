import { MemlaneError } from '@memlane/topology';

/** Refuses a name or a label that UTF-8 cannot hold, or that would show a key to its readers. */
export function checkPublicText(what: 'name' | 'label', text: string): void {
  let problem: string | undefined;
  if (/\p{Surrogate}/u.test(text)) problem = 'has half of a surrogate pair; use valid Unicode';
  else if (/ml[a-z]?\d+_[\w-]{60}/.test(text))
    problem = `is a key; ${what === 'name' ? 'pass the name first' : 'keep keys out of labels'}`;
  if (problem) throw new MemlaneError('INVALID_PARAM', `This ${what} ${problem}`);
}
