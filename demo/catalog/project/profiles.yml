shop:
  target: demo
  outputs:
    demo:
      type: postgres
      host: "{{ env_var('DBT_HOST') }}"
      port: "{{ env_var('DBT_PORT') | int }}"
      user: dbt
      password: ""
      dbname: warehouse
      schema: analytics
