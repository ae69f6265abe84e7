// The replies of the HTTP API, as far as the console reads them.

/**
 * @typedef {object} LogRecord
 * @property {number} position
 * @property {string} topic
 * @property {number} partition
 * @property {string} time
 * @property {string} [event_time]
 * @property {string} [key]
 * @property {string} [key_base64]
 * @property {string} [type]
 * @property {string[]} [tags]
 * @property {Record<string, string>} [headers]
 * @property {{name?: string, name_base64?: string, value?: string | null, value_base64?: string}[]} [header_list]
 * @property {string} [value] JSON, as text.
 * @property {string} [value_base64]
 * @property {boolean} [tombstone]
 */

/** @typedef {{records: LogRecord[], next: number, cursor: string, caught_up: boolean, head: number, skipped?: object}} RecordPage */

/**
 * @typedef {object} Topic
 * @property {string} name
 * @property {'events' | 'read-model'} kind
 * @property {number} partitions
 * @property {{max_age?: string, max_bytes?: number, until_consumed?: boolean, local_max_age?: string, local_max_bytes?: number}} [retention]
 * @property {string} [projection]
 * @property {string} [saga]
 * @property {number} high_water_mark
 * @property {number} oldest
 * @property {number} records
 * @property {number} bytes
 * @property {number | null} keys
 * @property {{through: number, records: number, bytes: number, archive: string}} [cold]
 * @property {{pending: number, fired: number, next?: string}} [schedules]
 * @property {(ConsumerKey & {state: string, lag: number})[]} slowest_consumers
 */

/** @typedef {{type: string, name: string}} ConsumerKey */
/** @typedef {{reason: string, topic: string, partition: number, position: number, error: string}} Halt */

/**
 * @typedef {object} Partition
 * @property {number} partition
 * @property {number} checkpoint
 * @property {number | null} lag
 * @property {number | null} pending
 * @property {string | null} behind
 * @property {'OWNED' | 'ORPHANED' | 'UNCLAIMED'} [state]
 * @property {string} [instance]
 * @property {string} [host]
 * @property {number} [epoch]
 */

/**
 * @typedef {object} Report
 * @property {string} type
 * @property {string} name
 * @property {'RUNNING' | 'PAUSED' | 'HALTED' | 'REBUILDING'} state
 * @property {boolean} [paused_by_restore]
 * @property {Halt} [halt]
 * @property {{topics: string[], tables?: string[], version: number, reset_hook?: boolean, [name: string]: unknown}} settings
 * @property {string} [last_error]
 * @property {number | null} read_models
 * @property {{started?: string, finished?: string, records: number, remaining: number, serving_version?: number, incomplete?: boolean}} [rebuild]
 * @property {{version: number, instances: number, command?: string}} [superseded]
 * @property {{poison: number, gap: number, reset: number}} undelivered
 * @property {{type: string, records: number}[]} [passed_over]
 * @property {string[]} [consulted]
 * @property {{topic: string, partition: number, from: number, to: number}[]} missing_history
 * @property {{in_flight: number, waiting: number, dead_letters: number, stalled?: string}} [queue]
 * @property {{id: string, state: string, generation: number, protocol?: string, members: number}} [kafka]
 * @property {{topic: string, partitions: Partition[]}[]} topics
 */

/**
 * What a reset would do.
 * @typedef {object} ResetEffect
 * @property {number} repeated
 * @property {number} passed_over
 * @property {number} dropped_jobs
 * @property {{topic: string, partition: number, from: number, to: number, repeated: number, passed_over: number}[]} moves
 * @property {string} [preview] Limits the reset to these figures.
 */

/** @typedef {{instance: string, host: string, consumers: ConsumerKey[]}} Instance */
/** @typedef {{attempts: number, error: string, time: string, record: LogRecord}} DeadLetter */
/** @typedef {{topic: string, partition: number, position: number, attempts: number, error: string, time: string}} Skipped */

/**
 * A member. Only a status has the optional fields.
 * @typedef {object} Member
 * @property {string} name
 * @property {string} id
 * @property {string} address
 * @property {boolean} voter
 * @property {boolean} [reachable]
 * @property {string} [error]
 * @property {number} [lag]
 * @property {number} [disk_free_bytes]
 * @property {number} [disk_total_bytes]
 * @property {boolean} [low_disk]
 * @property {{received_bytes: number, total_bytes: number}} [snapshot]
 */

/** @typedef {{position: number, time: string, index: number}} ArchivePoint */
/**
 * @typedef {object} Archive
 * @property {string} url Empty if nothing is archived.
 * @property {string} history
 * @property {string} keep
 * @property {string} lag
 * @property {number} bytes
 * @property {{from: ArchivePoint, through: ArchivePoint}[]} ranges
 * @property {string} [error]
 */

/** @typedef {{name: string, created: string, expires?: string, suspended?: boolean}} Token */
/** @typedef {{name?: string, read?: string[], append?: string[], consume?: string[], admin?: string[]}} Caller */

/** @typedef {{cluster_id: string, name: string, leader: string, head: number, members: Member[], problem?: string}} Cluster */

export {};
