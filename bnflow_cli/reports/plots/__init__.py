"""The figures of a section, each drawn from what the runs store. One that has nothing to show draws nothing."""

from bnflow_cli.reports.plots import fits, inversion, latents, samples

PLOTS = (
    fits.losses,
    fits.learning_curves,
    samples.samples,
    inversion.inversion,
    latents.activity,
    latents.information,
    fits.trends,
)
