"""The figures of a section, each drawn from what the runs store. One that has nothing to show draws nothing."""

from bnflow_cli.reports.plots import fits, inversion, latents, samples

PLOTS = (
    fits.plot_losses,
    fits.plot_learning_curves,
    samples.plot_samples,
    inversion.plot_inversion,
    latents.plot_activity,
    latents.plot_information,
    fits.plot_trends,
)
