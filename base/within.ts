export const LATE = Symbol("late");

/** The work's result, or LATE. The work itself goes on. Zero waits for ever. */
export function within<Result>(limitMs: number, work: Promise<Result>): Promise<Result | typeof LATE> {
  if (limitMs === 0) return work;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<typeof LATE>((resolve) => (timer = setTimeout(resolve, limitMs, LATE)));
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}
