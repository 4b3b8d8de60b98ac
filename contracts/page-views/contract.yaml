name: page-views
owner: web-platform
description: Browsers send plain JSON with no registry. Consumers get checked, protected Avro.
source: page-views.raw

protect:
  PII: hash

versions:
  # What producers write: its topic is the source, and `retired` says that it is only read.
  1:
    topic: page-views.raw
    state: retired
    framing: none
    schema: page-view.json
    tags:
      ip_address: [PII]
    rules:
      own-site: message.url.startsWith('https://shop.example/')

  2:
    topic: page-views
    schema: page-view.avsc
    upgrade:
      viewed_at: message.time

examples:
  a view becomes Avro:
    input: {url: "https://shop.example/cart", ip_address: 192.0.2.7, time: "2027-01-04T10:15:00.250Z", load_ms: 182}
    outputs:
      page-views: {url: "https://shop.example/cart", viewed_at: "2027-01-04T10:15:00.250Z", load_ms: 182}
  another site's page is refused:
    input: {url: "https://elsewhere.example/", ip_address: 192.0.2.7, time: "2027-01-04T10:15:00Z"}
    violations: [own-site]
