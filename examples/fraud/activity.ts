/** One thing that a user did. */
export interface Activity {
  id: number;
  user: string;
  kind: 'login' | 'password-change' | 'payment' | 'withdrawal';
  /** Zero unless money moved. */
  cents: number;
  city: string;
  /** ISO 8601, with a zone. */
  at: string;
}

/** How far an event may lie behind the newest one and still be put in its place. */
export const MAX_DELAY_MS = 5_000;
