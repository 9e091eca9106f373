"""The notices that go with figures."""

NOT_A_DEVICE = (
    "Prodroma is research software, not a medical device. Do not use it to diagnose or to treat."
)
SIMULATED = "Simulated data: these figures describe no real people."
FOR_RESEARCH = f"For research use only. {NOT_A_DEVICE}"
