// Compiled alone: its type is one of the main entry point, which it does not import.
import { paimon } from 'tailrace/paimon';

export const rows = paimon.read('table');
