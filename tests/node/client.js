// Reads a request on stdin: registers its schemas, encodes its value, and decodes what Python wrote.
const { readFileSync } = require("node:fs");
const { SchemaRegistry } = require("@kafkajs/confluent-schema-registry");

async function main({ url, schemas, value, framed }) {
  const writer = new SchemaRegistry({ host: url });
  let id;
  for (const { subject, ...schema } of schemas) {
    ({ id } = await writer.register(schema, { subject }));
  }
  const encoded = await writer.encode(id, value);
  // A second client has nothing cached, so it must fetch each schema and its references.
  const reader = new SchemaRegistry({ host: url });
  return {
    id,
    encoded: encoded.toString("hex"),
    own: await reader.decode(encoded),
    foreign: await reader.decode(Buffer.from(framed, "hex")),
  };
}

main(JSON.parse(readFileSync(0, "utf8"))).then((result) => console.log(JSON.stringify(result)));
