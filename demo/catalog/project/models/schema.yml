version: 2

sources:
  - name: raw
    tables:
      - name: akeneo_products
        description: Akeneo's products, as the nightly sync lands them.

models:
  - name: stg_products
    description: One row for each product, with its price in euros.
    columns:
      - name: sku
        data_tests: [unique]
      - name: price_eur
        data_tests: [not_null]
  - name: product_docs
    description: The text that the search index holds for each product.
