// Validates the GitHub simulator's requests and responses against GitHub's OpenAPI description. A field or parameter
// that the description lacks is an error too, so the simulator cannot invent one for the client to rely on.
//
//   node validate_exchanges.cjs EXCHANGES_FILE

const { readFileSync } = require("node:fs");
const Ajv = require("ajv");
const addFormats = require("ajv-formats");
const description = require("@octokit/openapi/generated/api.github.com.json");

const API_PREFIX = "/api/v3";
// Any operation can return these, although few of them list it.
const COMMON_STATUSES = [301, 304, 307, 401, 403, 404];
const COMMON_ERROR_SCHEMA = { $ref: "#/components/schemas/basic-error" };
// The last parameter of these contains slashes.
const GREEDY_TEMPLATES = ["/repos/{owner}/{repo}/git/refs/{ref}"];

/** Converts an OpenAPI 3.0 schema to a JSON Schema whose objects have no undeclared properties. */
function convertSchema(schema) {
  const { nullable, ...converted } = schema;
  for (const keyword of ["example", "examples", "discriminator"]) delete converted[keyword];
  for (const keyword of ["oneOf", "anyOf", "allOf"]) converted[keyword] &&= converted[keyword].map(convertSchema);
  converted.items &&= convertSchema(converted.items);
  converted.$ref &&= converted.$ref.replace("#/components/schemas/", "");
  if (converted.properties) {
    const entries = Object.entries(converted.properties);
    converted.properties = Object.fromEntries(entries.map(([name, property]) => [name, convertSchema(property)]));
    converted.additionalProperties = converted.additionalProperties !== undefined;
  }
  return nullable ? { anyOf: [{ type: "null" }, converted] } : converted;
}

const ajv = addFormats(new Ajv({ strict: false, validateSchema: false, inlineRefs: false, logger: false }));
for (const [name, schema] of Object.entries(description.components.schemas)) ajv.addSchema(convertSchema(schema), name);
const validators = new Map();

function listSchemaErrors(subject, schema, value) {
  if (!schema) return value === null ? [] : [`${subject} is not expected`];
  if (!validators.has(schema)) validators.set(schema, ajv.compile(convertSchema(schema)));
  const validate = validators.get(schema);
  const formatError = (error) => `${subject}${error.instancePath} ${error.message} ${JSON.stringify(error.params)}`;
  return validate(value) ? [] : validate.errors.map(formatError);
}

function resolveReference(object) {
  return object?.$ref ? object.$ref.split("/").slice(1).reduce((parent, key) => parent[key], description) : object;
}

// Templates with fewer parameters come first, so that a literal segment wins over a parameter.
const routes = Object.entries(description.paths)
  .map(([template, operations]) => {
    const pattern = template.replace(/\{[^}]+\}/g, "[^/]+");
    const suffix = GREEDY_TEMPLATES.includes(template) ? ".*" : "";
    return { pattern: new RegExp(`^${API_PREFIX}${pattern}${suffix}$`), operations, rank: template.split("{").length };
  })
  .sort((first, second) => first.rank - second.rank);

function findOperation({ method, path }) {
  const key = method.toLowerCase();
  return routes.find(({ pattern, operations }) => operations[key] && pattern.test(path))?.operations[key];
}

function listRequestErrors(operation, exchange) {
  const parameters = (operation.parameters ?? []).map(resolveReference).filter((parameter) => parameter.in === "query");
  const queryErrors = Object.entries(exchange.query).flatMap(([name, text]) => {
    const schema = parameters.find((parameter) => parameter.name === name)?.schema;
    return listSchemaErrors(`parameter ${name}`, schema, schema?.type === "integer" ? Number(text) : text);
  });
  const bodySchema = operation.requestBody?.content["application/json"].schema;
  return [...queryErrors, ...listSchemaErrors("request", bodySchema, exchange.request_body)];
}

function listResponseErrors(operation, { status, response_body: body }) {
  const response = resolveReference(operation.responses[status]);
  if (!response && !COMMON_STATUSES.includes(status)) return [`status ${status} is not described`];
  if (status === 204 || (status >= 300 && status < 400)) return [];
  const schema = response?.content?.["application/json"].schema ?? (status >= 400 ? COMMON_ERROR_SCHEMA : undefined);
  return listSchemaErrors(`response ${status}`, schema, body);
}

const exchanges = JSON.parse(readFileSync(process.argv[2], "utf8")).filter(({ path }) => path.startsWith(API_PREFIX));
const [errors, operationIds] = [new Set(), new Set()];
for (const exchange of exchanges) {
  const operation = findOperation(exchange);
  if (!operation) {
    errors.add(`${exchange.method} ${exchange.path} is not described`);
    continue;
  }
  operationIds.add(operation.operationId);
  const responseErrors = exchange.is_injected ? [] : listResponseErrors(operation, exchange);
  for (const error of [...listRequestErrors(operation, exchange), ...responseErrors]) {
    errors.add(`${operation.operationId}: ${error}`);
  }
}
console.log([`Checked ${exchanges.length} exchanges of ${operationIds.size} operations.`, ...errors].join("\n"));
process.exitCode = errors.size > 0 || exchanges.length === 0 ? 1 : 0;
