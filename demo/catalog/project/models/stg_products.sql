select
    sku,
    name,
    price_eur,
    updated_at
from {{ source('raw', 'akeneo_products') }}
