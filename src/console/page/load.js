// Rates and latencies of Services, from the differences between readings of their running totals.

import {call} from './api.js';

const WINDOW_MS = 10000;
const readings = [];

// Interpolates within a bucket, as Prometheus does.
function quantile(share, buckets, bounds) {
  let rank = share * buckets.reduce((sum, n) => sum + n, 0);
  for (let i = 0; rank > 0 && i < bounds.length; i++) {
    if (rank <= buckets[i]) {
      const lower = bounds[i - 1] || 0;
      return lower + (bounds[i] - lower) * rank / buckets[i];
    }
    rank -= buckets[i];
  }
  return rank > 0 ? bounds[bounds.length - 1] : NaN;
}

const keyOf = revision => `${revision.namespace}/${revision.name}`;

function summarise(revisions, first, last) {
  const total = {requests: 0, errors: 0, pods: 0, waiting: 0};
  const buckets = new Array(last.boundsMs.length + 1).fill(0);
  for (const now of revisions) {
    const earlier = first.byKey.get(keyOf(now));
    const then = earlier && earlier.requests <= now.requests ?
      earlier : {requests: 0, errors: 0, buckets: []};
    total.requests += now.requests - then.requests;
    total.errors += now.errors - then.errors;
    total.pods += now.ready;
    total.waiting += now.waiting;
    now.buckets.forEach((n, i) => { buckets[i] += n - (then.buckets[i] || 0); });
  }
  const seconds = (last.time - first.time) / 1000;
  return {
    ...total,
    rate: total.requests / seconds,
    errorRate: total.errors / seconds,
    median: quantile(0.5, buckets, last.boundsMs),
    slowest: quantile(0.99, buckets, last.boundsMs),
  };
}

// Takes a reading, and gives a function from a Service's namespace and name to its figures.
export async function readLoad(signal) {
  const last = await call('load', {signal});
  last.byKey = new Map(last.revisions.map(revision => [keyOf(revision), revision]));
  readings.push(last);
  while (readings[0].time < last.time - WINDOW_MS) {
    readings.shift();
  }
  const [first] = readings;
  const byService = new Map();
  for (const revision of last.revisions) {
    const key = `${revision.namespace}/${revision.service}`;
    byService.set(key, [...byService.get(key) || [], revision]);
  }
  return (namespace, name) => summarise(byService.get(`${namespace}/${name}`) || [], first, last);
}
