<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="4" failures="3" errors="0">
  <testsuite tests="4" failures="3" errors="0" name="tosa-lower conform">
    <testcase classname="CLZ" name="invalid/clz/clz_output_type" time="0.000" />
    <testcase classname="ADD" name="model/add/add_0002_activations" time="0.000">
      <failure message="exit status 1" type="refused" />
    </testcase>
    <testcase classname="EXP" name="operator/exp/exp_fp32_rank0" time="0.000">
      <failure message="exit status 1" type="refused" />
    </testcase>
    <testcase classname="RESCALE" name="operator/rescale/rescale_int32_to_int8_double_scale32_shift33_0" time="0.002">
      <failure message="exit status 1" type="refused" />
    </testcase>
  </testsuite>
</testsuites>