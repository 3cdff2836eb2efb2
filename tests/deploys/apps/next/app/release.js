import fs from 'node:fs';
import path from 'node:path';

export const name = path.basename(process.cwd());
const mode = fs.readFileSync(path.join(process.cwd(), 'mode'), 'utf8');

// Throws if the release's file `mode` names one of these faults.
export function failIf(...faults) {
  if (faults.includes(mode)) throw new Error(`this release is broken: ${mode}`);
}
