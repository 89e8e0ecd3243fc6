# yaml-language-server: $schema=schema.json
#
# Atrial fibrillation, from the time between heartbeats: a reading a beat, {"rr_ms": 812}.
# The answer is `groups.af` in each result. A research example, NOT A MEDICAL DEVICE.
#
#   streamfilter run configs/heart-rhythm.yaml
#
# Fitted by `streamfilter fit` on 13 records of the MIT-BIH Atrial Fibrillation Database (Moody
# and Mark 1983, PhysioNet; ODC-By 1.0). docs/learning.md has the commands and the accuracy.

models:
  rhythm:
    # `fit --substates` split each rhythm into hidden sub-states. Their order matters more than any
    # one beat: an early beat, a pause and a return is a pattern, and fibrillation has none.
    states: [other_1, other_2, other_3, other_4, other_5, other_6, other_7, other_8, other_9, other_10, af_1, af_2, af_3]
    groups:
      other: [other_1, other_2, other_3, other_4, other_5, other_6, other_7, other_8, other_9, other_10]
      af: [af_1, af_2, af_3]
    labels: {AFIB: af, "*": other}    # flutter and junctional rhythm count as `other`
    start: [0.13509, 0.026877, 0.019231, 0.048089, 0.18524, 0.26809, 0.019231, 0.019231, 0.019231, 0.019231, 0.019231, 0.202, 0.019231]
    transition:
      - [0.028981, 0.010254, 0.0017783, 0.018051, 0.026709, 2.8644e-06, 0.0003654, 0.20912, 1.5966e-06, 0.70423, 7.5702e-07, 7.5702e-07, 0.00050614]
      - [0.085483, 0.014247, 7.2747e-05, 7.5702e-07, 7.5702e-07, 7.5702e-07, 1.8637e-06, 0.29369, 0.60612, 7.5702e-07, 9.6228e-05, 7.8078e-05, 0.00020546]
      - [0.088064, 0.2693, 0.0026969, 0.44482, 0.13712, 0.032158, 0.025083, 7.5702e-07, 7.5702e-07, 0.00011293, 0.00063824, 7.5702e-07, 2.1498e-06]
      - [0.058621, 0.10536, 7.5702e-07, 0.24668, 0.049813, 0.060363, 0.47601, 7.5702e-07, 7.5702e-07, 0.002654, 0.00045707, 7.5702e-07, 4.2283e-05]
      - [0.010498, 0.0087861, 7.5702e-07, 0.0087844, 0.96979, 0.0009168, 7.6246e-06, 7.5702e-07, 1.1507e-06, 0.0011393, 1.616e-05, 3.1398e-06, 5.1442e-05]
      - [0.003684, 0.00348, 7.5702e-07, 0.013371, 0.00097198, 0.97782, 1.6291e-06, 7.5702e-07, 7.5702e-07, 6.2426e-05, 0.00053335, 1.2343e-05, 6.0091e-05]
      - [0.012273, 0.040358, 0.00043279, 0.76045, 7.5702e-07, 1.5084e-06, 0.18524, 3.4002e-05, 7.5702e-07, 0.00087424, 0.00033329, 7.5702e-07, 7.5702e-07]
      - [0.11497, 0.10189, 0.35583, 0.041888, 0.0021373, 8.0743e-07, 0.019761, 0.24526, 0.045774, 0.071884, 0.00060231, 7.5702e-07, 7.5702e-07]
      - [0.015724, 0.019474, 0.90951, 0.047332, 2.0689e-06, 3.6064e-05, 0.0073611, 7.5702e-07, 7.5702e-07, 7.5702e-07, 0.00055531, 7.5702e-07, 7.5702e-07]
      - [0.19495, 3.0205e-06, 0.75112, 7.5702e-07, 0.0032712, 0.0017829, 0.017242, 0.019748, 0.0040204, 0.00045668, 0.0058731, 7.5702e-07, 0.0015344]
      - [7.5702e-07, 1.6073e-05, 9.3067e-06, 7.5702e-07, 7.5702e-07, 7.5702e-07, 7.5702e-07, 2.1837e-05, 1.5303e-05, 0.0003667, 0.13694, 0.4168, 0.44583]
      - [7.5702e-07, 7.5702e-07, 7.5702e-07, 7.5702e-07, 7.5702e-07, 7.5702e-07, 5.1033e-06, 5.0558e-05, 7.5702e-07, 0.00036312, 0.022431, 0.75897, 0.21818]
      - [4.1365e-05, 7.5702e-07, 3.7703e-05, 7.5702e-07, 7.5702e-07, 7.5702e-07, 1.6999e-06, 0.00011649, 9.2946e-05, 0.00012925, 0.86385, 0.049357, 0.086372]

    sensors:
      change:
        field: rr_ms
        transform: [log, diff]  # the ratio to the last interval, whatever the heart's rate
        missing: [0]            # what monitors send when they lose the beat
        type: student_t         # heavy tails, so that one missed beat decides nothing
        df: 4
        mean: [-0.48335, -0.20939, -0.12268, -0.03028, -0.00029865, 0.00026986, 0.0375, 0.21682, 0.34292, 0.67262, -0.29684, -0.007571, 0.32244]
        scale: [0.12857, 0.083062, 0.052746, 0.027312, 0.010454, 0.020112, 0.033782, 0.13218, 0.072364, 0.10244, 0.16176, 0.11869, 0.16901]
        frozen_after: 19.248

    lag: 30
