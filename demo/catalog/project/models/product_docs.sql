select
    sku,
    name || ', EUR ' || price_eur as body,
    price_eur,
    updated_at
from {{ ref('stg_products') }}
