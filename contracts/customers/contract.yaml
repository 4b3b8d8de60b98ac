name: customers
owner: accounts
description: Debezium's change events for the customers table.

# After each delete event Debezium sends a tombstone. It skips decoding and rules, and reaches the topic
# in order, so that compaction removes the customer there too.
source: shop.public.customers
topic: customers
schema: envelope.avsc             # what it leaves out of Debezium's `source` block is dropped

protect:
  PII: hash
  NAME: mask

tags:                             # ** reaches the row in both `before` and `after`
  "**.email": [PII]
  "**.full_name": [NAME]

rules:
  known-operation: message.op in ['c', 'u', 'd', 'r', 't']
  has-row: "message.op in ['d', 't'] ? !has(message.after) : has(message.after)"
  credit-not-negative: "!has(message.after) || !has(message.after.credit) || message.after.credit >= 0"

examples:
  an update:
    input: &update
      before: {id: 7, full_name: Test Buyer, email: buyer@example.com, credit: "0.00"}
      after: {id: 7, full_name: Test Buyer, email: buyer@example.com, credit: "12.50"}
      source: {db: shop, table: customers}
      op: u
    outputs:
      customers:
        before: {full_name: T***}
        after: {full_name: T***, credit: "12.50"}
  a delete:
    input: {<<: *update, after: null, op: d}
    outputs:
      customers: {before: {id: 7}, after: null}
  the tombstone that follows it:
    input: null
    key: "7"
    outputs:
      customers: null
  an update with no row:
    input: {<<: *update, after: null}
    violations: [has-row]
