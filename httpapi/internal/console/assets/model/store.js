// The state that every page shares: the cluster, and all of its consumers.

import {call} from '../lib/api.js';
import {watch} from '../lib/watch.js';
import {Trends} from './trends.js';

/** @import {Watched} from '../lib/watch.js' */
/** @import {Archive, Caller, Cluster, Report, Token} from './types.js' */

/**
 * A node answers GET /v1/cluster at once, so it counts as down after this long. That leaves
 * time to wait for one of the browser's six connections, which all tabs share.
 */
const nodeTimeout = 8000;
/** Tokens rarely change, and there may be thousands. */
const tokensInterval = 15_000;
/** The leader uploads this often. */
const archiveInterval = 5000;

export class Store {
  trends = new Trends();
  /** Records appended per second, between the last two polls. @type {number | undefined} */
  rate;
  /** Only for a token that may list them. @type {Watched<Token[]> | undefined} */
  tokens;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    /** @type {{head: number, at: number} | undefined} */
    let before;
    /** The node's own view, which any token may read. @type {Watched<Cluster>} */
    this.cluster = watch(signal, async () => {
      const last = before;
      before = undefined; // If this poll fails, skip the next rate: the node may be restored meanwhile, and its head would jump.
      /** @type {Cluster} */
      const cluster = await call('GET', ['cluster'], {signal, timeout: nodeTimeout, priority: 'high'});
      before = {head: cluster.head, at: performance.now()};
      this.rate = last && Math.max(0, before.head - last.head) / (before.at - last.at) * 1000;
      return cluster;
    });
    /** @type {Watched<Caller>} */
    this.caller = watch(signal, () => call('GET', ['whoami'], {signal}), {
      once: true,
      onData: ({name, admin}) => {
        if (!name || !admin?.includes('*')) return;
        this.tokens = watch(signal, async () => (await call('GET', ['tokens'], {signal})).tokens, {every: tokensInterval});
      },
    });
    /** The same with each member's figures, which needs the monitor right. @type {Watched<Cluster>} */
    this.status = watch(signal, () => call('GET', ['cluster', 'status'], {signal}));
    /** This needs the monitor right too. @type {Watched<Archive>} */
    this.archive = watch(signal, () => call('GET', ['archive'], {signal}), {every: archiveInterval});
    /** @type {Watched<Report[]>} */
    this.consumers = watch(signal, async () => (await call('GET', ['consumers'], {signal})).consumers,
      {onData: reports => this.trends.observe(reports)});
  }

  /** Whether the node has stopped answering. */
  get down() {
    return this.cluster.error?.code === 'unreachable';
  }

  /** The members' figures, unless they are out of date. */
  get members() {
    return this.cluster.error || this.status.error ? undefined : this.status.data?.members;
  }

  /** Whether the node answers, and knows no leader. */
  get leaderless() {
    return !this.down && this.cluster.data?.leader === '';
  }

  /** Without a leader, only a local read is answered. */
  get consistency() {
    return this.leaderless ? 'local' : undefined;
  }
}
