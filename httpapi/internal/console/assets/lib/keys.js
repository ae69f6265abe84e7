// A key that is empty or not UTF-8 comes as key_base64, and so may a header's name or value.

/** @typedef {{key?: string, key_base64?: string}} Keyed */

/** Bytes in hex. @param {string} base64 */
export const hexOf = base64 => Array.from(atob(base64), c => c.charCodeAt(0).toString(16).padStart(2, '0')).join(' ');

/**
 * The query parameter that names a record's key.
 * @param {Keyed} record
 * @returns {Record<string, string>}
 */
export const keyParameter = ({key = '', key_base64}, name = 'key') => key_base64 === undefined ? {[name]: key} : {[`${name}_base64`]: key_base64};
