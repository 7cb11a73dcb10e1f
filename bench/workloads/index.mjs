export * as cep from './cep.mjs';
export * as counter from './counter.mjs';
export * as process from './process.mjs';
export * as session from './session.mjs';
export * as sliding from './sliding.mjs';
export * as stateless from './stateless.mjs';
export * as strings from './strings.mjs';
export * as tumbling from './tumbling.mjs';
