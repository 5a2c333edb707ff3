format_version: '2.0'
input_files: savings.c
properties:
  - property_file: no-overflow.prp
    expected_verdict: false
options:
  language: C
  data_model: ILP32
