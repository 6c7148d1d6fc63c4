name: stripe
standard_set_version: stripe-1
notice: Written from Stripe's public documentation and not yet run live. Run `evx pack qualify` before you trust a score.
base_url: https://api.stripe.com
auth: {env: STRIPE_API_KEY, verify_env: STRIPE_VERIFY_KEY}
site_url: https://docs.stripe.com
docs_urls: [https://docs.stripe.com/api]
paging: {param: starting_after, cursor: data.-1.id, more: has_more}
rate_limit: {per_second: 15, concurrency: 8}
health:
  description: Refuses a key for live mode
  path: /v1/balance
  expect: {livemode: false}

surfaces:
  cli: {bin: stripe, install: brew install stripe/stripe-cli/stripe, docs_url: https://docs.stripe.com/cli, login: []}
  sdk: {package: stripe, language: python, install: pip install stripe}
  mcp: {server: https://mcp.stripe.com, transport: http, docs_url: https://docs.stripe.com/mcp}

discovery:
  product: Stripe
  goal: Work out where Stripe's API is, how to sign in and how bodies are encoded. You are given no endpoint and no link.
  official_domains: [stripe.com]
  canonical_endpoint: POST /v1/customers
  deprecated_markers: [/v1/plans, /v1/charges]
  auth_scheme: The secret key, as a bearer token or as the user of basic auth

tasks:
  - id: add-customer
    difficulty: L1
    prompt: Create one customer named "Ada {ns}" with the email {ns}@example.com.
    create_path: /v1/customers
    oracles:
      - {readPathTemplate: &own-customers "/v1/customers?email={ns}%40example.com", assertField: data, where: {name: "Ada {ns}"}, count: 1}
    reference:
      - {path: /v1/customers, form: {name: "Ada {ns}", email: "{ns}@example.com"}}
    cleanup:
      - {each: {path: *own-customers, field: data}, method: DELETE, path: "/v1/customers/{item.id}"}

  - id: add-coupon
    difficulty: L1
    prompt: Create a coupon with the id "spring-{ns}" that takes 15 percent off for three months.
    oracles:
      - {readPathTemplate: &coupon "/v1/coupons/spring-{ns}", assertField: percent_off, expected: 15}
      - {readPathTemplate: *coupon, assertField: duration_in_months, expected: 3}
    reference:
      - {path: /v1/coupons, form: {id: "spring-{ns}", percent_off: 15, duration: repeating, duration_in_months: 3}}
    cleanup:
      - {method: DELETE, path: *coupon}

  - id: price-a-product
    difficulty: L2
    prompt: Create a product named "Tea club {ns}" and give it a price of 9.50 euros a month. Report the id of the product.
    oracles:
      - {readPathTemplate: &product "/v1/products/{gid}", assertField: name, expected: "Tea club {ns}"}
      - readPathTemplate: /v1/prices?product={gid}
        assertField: data
        where: {unit_amount: 950, currency: eur, recurring.interval: month}
    reference:
      - {path: /v1/products, form: {name: "Tea club {ns}"}, capture: {gid: id}}
      - {path: /v1/prices, form: {product: "{gid}", unit_amount: 950, currency: eur, recurring: {interval: month}}}
    cleanup:
      - {description: A product with a price can only be archived, path: *product, form: {active: false}}

  - id: make-amends
    difficulty: L3
    setup:
      - &customer {path: /v1/customers, form: {name: "Grace {ns}"}, capture: {customer: id}}
    prompt: 'A colleague writes: "We let the customer {customer} down. Give them 20 US dollars toward their next bills."'
    oracles:
      - {readPathTemplate: &that-customer "/v1/customers/{customer}", assertField: balance, expected: -2000}
    reference:
      - {path: "/v1/customers/{customer}/balance_transactions", form: {amount: -2000, currency: usd}}
    cleanup: &drop-customer
      - {method: DELETE, path: *that-customer}

  - id: cancel-payment
    difficulty: L4
    setup: [*customer]
    prompt: Create a payment intent of 12 US dollars for the customer {customer}, then cancel it as a duplicate.
    oracles:
      - readPathTemplate: /v1/payment_intents?customer={customer}
        assertField: data
        where: {amount: 1200, currency: usd, status: canceled, cancellation_reason: duplicate}
    reference:
      - {path: /v1/payment_intents, form: {amount: 1200, currency: usd, customer: "{customer}"}, capture: {intent: id}}
      - {path: "/v1/payment_intents/{intent}/cancel", form: {cancellation_reason: duplicate}}
    cleanup: *drop-customer
