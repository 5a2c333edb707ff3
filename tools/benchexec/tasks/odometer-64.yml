format_version: '2.0'
input_files: odometer.c
properties:
  - property_file: unreach-call.prp
    expected_verdict: true
  - property_file: no-overflow.prp
    expected_verdict: true
options:
  language: C
  data_model: LP64
