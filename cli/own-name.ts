/** Of the person at the terminal. */
export const ownName = (given?: string): string => given ?? process.env.USER ?? process.env.USERNAME ?? "";
