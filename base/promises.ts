/** For a promise that may be awaited only after it has failed, or never, since an earlier one failed first. */
export function awaitedLater<Value>(promise: Promise<Value>): Promise<Value> {
  promise.catch(() => {});
  return promise;
}
