import fs from 'node:fs';
import { pipelineSchema } from './pipeline-schema.ts';

fs.writeFileSync(new URL('../pipeline.schema.json', import.meta.url), JSON.stringify(pipelineSchema()));
