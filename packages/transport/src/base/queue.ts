/** An item's place in a `Queue`. */
export interface Place<T> {
  readonly item: T;
  /** Unset once the item has been removed. */
  queue: Queue<T> | undefined;
  previous: Place<T> | undefined;
  next: Place<T> | undefined;
}

/** A first-in, first-out queue from which any item can be removed in constant time. */
export class Queue<T> implements Iterable<T> {
  size = 0;
  #first: Place<T> | undefined;
  #last: Place<T> | undefined;

  get first(): T | undefined {
    return this.#first?.item;
  }

  push(item: T): Place<T> {
    return this.#insert({ item, queue: this, previous: this.#last, next: undefined });
  }

  unshift(item: T): Place<T> {
    return this.#insert({ item, queue: this, previous: undefined, next: this.#first });
  }

  shift(): T | undefined {
    const { first } = this;
    this.remove(this.#first);
    return first;
  }

  /** Returns whether the item was still in this queue. */
  remove(place: Place<T> | undefined): boolean {
    if (place?.queue !== this) return false;
    const { previous, next } = place;
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    place.queue = place.previous = place.next = undefined;
    this.size--;
    return true;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (let place = this.#first; place; place = place.next) yield place.item;
  }

  #insert(place: Place<T>): Place<T> {
    if (place.previous) place.previous.next = place;
    else this.#first = place;
    if (place.next) place.next.previous = place;
    else this.#last = place;
    this.size++;
    return place;
  }
}
