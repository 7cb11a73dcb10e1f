// Prints the folder with the programs of Node's current LTS, which it installs on first use.
import path from 'node:path';
import { installFromConda } from '../test/support/conda.ts';

const LTS = 26;

const prefix = installFromConda(`node-${LTS}`, [`nodejs=${LTS}`]);
if (!prefix) throw new Error(`Node ${LTS} comes from conda-forge: install micromamba, mamba or conda.`);
console.log(path.join(prefix, 'bin'));
