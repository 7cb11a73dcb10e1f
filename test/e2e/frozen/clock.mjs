// Preloaded into a run and its workers, this holds processing time at NOW, so that timers and expiry repeat exactly.
Date.now = () => Number(process.env.NOW);
