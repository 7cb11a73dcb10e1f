const { defineJob, files, registerClass, state } = require('tailrace');

class Visits {
  days = new Map();
  seen = new Set();
  all = [];

  add(visit) {
    this.days.set(visit.id, visit.at);
    this.seen.add(visit.user);
    this.all.push(visit);
  }

  /** Whether all that has been saved, or sent from another thread, is of this file's own classes. */
  get isAtHome() {
    const { days, seen, all } = this;
    const isVisit = (it) => it.constructor === Object && it.at instanceof Date && Buffer.isBuffer(it.bytes);
    return days instanceof Map && seen instanceof Set && all instanceof Array && all.every(isVisit);
  }
}
registerClass('Visits', Visits);

module.exports = defineJob('visits', (job) => {
  job
    .from('in', files.read(`${__dirname}/in/*.jsonl`))
    .map(({ id, user }) => ({ id, user, at: new Date(id), bytes: Buffer.from(user) }))
    .keyBy(({ user }) => user)
    .process('count', {
      state: { visits: state.value() },
      onRecord(visit, ctx) {
        const visits = ctx.state.visits.get() ?? new Visits();
        visits.add(visit);
        ctx.state.visits.set(visits);
        return [{ count: visits.days.size, isAtHome: visits.isAtHome }];
      },
    })
    .to('out', files.write(`${__dirname}/out`));
});
