/** One object type in place of an intersection, which editors then show by its fields. */
export type Flat<T> = { [Name in keyof T]: T[Name] } & {};
