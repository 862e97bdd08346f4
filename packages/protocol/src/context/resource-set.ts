import type { Completion, Resource } from '@memlane/transport';
import { releaseAll } from '@memlane/transport/internal';

/** The live resources that one context has created. */
export class ResourceSet {
  readonly #resources = new Set<Resource>();

  add<T extends Resource>(resource: T): T {
    this.#resources.add(resource);
    resource.deferLast(() => this.#resources.delete(resource));
    return resource;
  }

  alive<T extends Resource>(kind: abstract new (...args: never[]) => T): T[] {
    return [...this.#resources].filter(
      (resource): resource is T => resource instanceof kind && resource.isAlive,
    );
  }

  releaseAll(): Completion {
    return releaseAll([...this.#resources]);
  }
}
