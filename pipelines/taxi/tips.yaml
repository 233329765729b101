# The preprocessing of TFX's taxi example, with no function. `big_tip` is in big_tip.py.
features:
  trip_miles: &amount {steps: [pad: {length: 1, value: 0}, scale: {to: z_score}]}
  trip_seconds: *amount
  fare: *amount
  payment_type: &name {steps: [pad: {length: 1, value: ""}, vocabulary: {top_k: 1000, buckets: 10}]}
  company: *name
  "*itude": {steps: [pad: {length: 1, value: 0}, bucketize: {buckets: 10}]}
  "*_census_tract": &code {steps: [pad: {length: 1, value: 0}]}
  "*_community_area": *code
  tips: {from: [tips, fare], steps: [big_tip]}
labels: [tips]
omit: [trip_start_timestamp]
