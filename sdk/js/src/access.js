// Credentials and rules for a lexicon's `access`. Each function gives the JSON of `wit/manifest.schema.json`.
//
// A `variable` is where the host looks unless the project binds the credential. The lexicon never sees it.

/** @import { Json } from "./value.js" */

/** Names, each with the values that it may have. A final `*` stands for any letters, digits, `_` and `-`.
 * @typedef {Record<string, string | string[]>} Conditions */

/** A token in a header.
 * @param {string} name @param {{prefix?: string, variable?: string}} [more]
 * @returns {Json} */
export function header(name, { prefix, variable } = {}) {
  return { header: name, prefix, variable };
}

/** `Authorization: Bearer TOKEN`.
 * @param {{variable?: string}} [more]
 * @returns {Json} */
export function bearer({ variable } = {}) {
  return header("Authorization", { prefix: "Bearer ", variable });
}

/** Several of `header`, each under the name by which the project binds it.
 * @param {Record<string, Json>} named @returns {Json} */
export function headers(named) {
  return { scheme: "headers", headers: named };
}

/** A token in the query.
 * @param {string} name @param {{variable?: string}} [more]
 * @returns {Json} */
export function queryParameter(name, { variable } = {}) {
  return { scheme: "query", parameter: name, variable };
}

/** A user's name and password.
 * @param {{usernameVariable?: string, passwordVariable?: string}} [more]
 * @returns {Json} */
export function basic({ usernameVariable, passwordVariable } = {}) {
  return { scheme: "basic", username_variable: usernameVariable, password_variable: passwordVariable };
}

/** AWS Signature Version 4. Keys may come from AWS's own variables and profiles, unless `standardSources` is false.
 * @param {string} service @param {{region?: string, standardSources?: boolean}} [more]
 * @returns {Json} */
export function sigv4(service, { region, standardSources } = {}) {
  return { scheme: "sigv4", service, region, standard_sources: standardSources };
}

/** OAuth 2's client credentials grant. `tokenUrl` may be a path on the endpoint's server, or empty.
 * @param {string} tokenUrl @param {{scopes?: string[], audience?: string, secretInBody?: boolean,
 *   clientIdVariable?: string, clientSecretVariable?: string}} [more]
 * @returns {Json} */
export function clientCredentials(tokenUrl, { scopes, audience, secretInBody, clientIdVariable, clientSecretVariable } = {}) {
  const variables = { client_id_variable: clientIdVariable, client_secret_variable: clientSecretVariable };
  return { scheme: "client_credentials", token_url: tokenUrl, scopes, audience, secret_in_body: secretInBody, ...variables };
}

/** OAuth 2's JWT bearer grant.
 * @param {string} tokenUrl @param {{scopes?: string[], audience?: string, keyFileVariable?: string}} [more]
 * @returns {Json} */
export function jwtBearer(tokenUrl, { scopes, audience, keyFileVariable } = {}) {
  return { scheme: "jwt_bearer", token_url: tokenUrl, scopes, audience, key_file_variable: keyFileVariable };
}

/** Allows the requests that meet all of its conditions.
 * @param {"read" | "write"} access @param {string[]} methods @param {string} path
 * @param {{query?: Conditions, headers?: Conditions, form?: Conditions,
 *   graphql?: "query" | "mutation" | "subscription", losesData?: boolean}} [more]
 * @returns {Json} */
export function rule(access, methods, path, { losesData, ...when } = {}) {
  return { access, methods, path, when: Object.keys(when).length > 0 ? when : undefined, loses_data: losesData };
}
