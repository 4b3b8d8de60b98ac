name: payments
owner: billing
description: One Protobuf record for each payment that was captured.

source: payments.raw
topic: payments
schema: payment.proto             # its import, common/money.proto, is found beside it
message: Payment                  # the file also has Refund, and one of those is a dead letter

protect:                          # the tags are in the schema
  PII: hash
  NAME: mask

rules:
  positive-amount: has(message.amount) && message.amount.cents > 0
  has-method: has(message.card) || has(message.transfer)
  only-last-digits: "!has(message.card) || message.card.last_digits.matches('^[0-9]{4}$')"

examples:
  by card:
    input: &payment
      id: p-1
      amount: {cents: 1250, currency: EUR}
      card: {holder: Test Buyer, last_digits: "4242"}
      captured_at: 2027-01-31T09:00:00Z
    outputs:
      payments:
        card: {holder: T***, last_digits: "4242"}
        transfer: null
        captured_at: 2027-01-31T09:00:00Z
  a whole card number:
    input: {<<: *payment, card: {holder: Test Buyer, last_digits: "4242424242424242"}}
    violations: [only-last-digits]
  no amount or method:
    input: {id: p-2}
    violations: [positive-amount, has-method]
