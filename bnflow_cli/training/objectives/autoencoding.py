"""Training a VAE: the ELBO or the importance-weighted bound, with warm-up and DReG."""

import math
from typing import cast

import torch
from torch import Generator, Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.columns import Columns
from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.dag import Dag
from bnflow_cli.graph.spec import Spec
from bnflow_cli.models.autoencoder import Vae
from bnflow_cli.models.bases import LOG_ROOT_TWO_PI
from bnflow_cli.models.entry import Options
from bnflow_cli.models.flow import Flow
from bnflow_cli.options import spell
from bnflow_cli.training.objectives.base import TermsVjp
from bnflow_cli.training.objectives.variational import (
    Draw,
    JointVjp,
    Variational,
    importance_log_weights,
    log_mean_exp,
)
from bnflow_cli.training.settings import Settings
from bnflow_cli.training.slopes import Terms

WARMUP_UPDATES = 2_000
MOST_WARMUP_EPOCHS = 100


def warmed_latents(choice: str, dag: Dag) -> list[bool]:
    """Mark the latents to warm up. "select" takes those with no observed child, which tend to collapse."""
    if choice in ("all", "none"):
        return [choice == "all"] * len(dag.latents)
    if choice == "select":
        return [dag.latent.issuperset(dag.children[node]) for node in dag.latents]
    names = [choice] if choice in dag.latent else [name.strip() for name in choice.split(",")]
    for name in names:
        if name not in dag.latent:
            hint = did_you_mean(name, [*dag.latents, "none", "all", "select"])
            raise InputError(f"{spell('warmup')}: {name!r} is not a latent node.{hint}")
    return [node in names for node in dag.latents]


def _normal_log_prob(residual: Tensor, log_sd: Tensor) -> Tensor:
    return torch.addcmul(-LOG_ROOT_TWO_PI - log_sd, residual, residual, value=-0.5)


class Autoencoding(Variational):
    """The bound of a VAE, which learns p(z, x) too."""

    kl_weights: Tensor
    final_weights: Tensor

    def __init__(self, vae: Vae, options: Options) -> None:
        super().__init__()
        self.vae = vae
        self.training_samples = options["iw_samples"]
        self.samples = options["nll_samples"]
        self.dreg = options.get("dreg", False)
        self.warmed = warmed_latents(options["warmup"], vae.dag)
        self.warmup_epochs = options.get("warmup_epochs")
        self.warmup_updates = 0
        # A latent with no observed child can be bypassed at almost no cost, so over a long run it drifts into
        # collapse. A slightly cheaper KL term keeps it in use.
        final = torch.where(torch.tensor(warmed_latents("select", vae.dag)), options.get("deep_kl", 1.0), 1.0)
        self.discounted = bool((final < 1).any())
        self.register_buffer("final_weights", final, persistent=False)
        self.register_buffer("kl_weights", final * ~torch.tensor(self.warmed), persistent=False)

    @property
    def encoder(self) -> Flow:
        """The flow from noise to z."""
        return self.vae.encoder

    def begin_warmup(self, updates_per_epoch: int, epochs: int | None) -> int:
        """Phase in the chosen latents' KL terms, over no more than half the epochs."""
        if not any(self.warmed):
            return 0
        chosen = self.warmup_epochs or min(math.ceil(WARMUP_UPDATES / updates_per_epoch), MOST_WARMUP_EPOCHS)
        if epochs is not None:
            chosen = min(chosen, epochs // 2)
        self.warmup_updates = chosen * updates_per_epoch
        return chosen

    def end_warmup(self) -> None:
        """Give the KL terms their final weights."""
        self.warmup_updates = 0

    @property
    def warming_up(self) -> bool:
        """Whether the KL terms are being phased in."""
        return self.warmup_updates > 0

    @property
    def _uses_dreg(self) -> bool:
        return self.dreg and not self.warming_up

    def _next_kl_weights(self) -> Tensor | None:
        """Advance the warm-up by one update. The weights change in place, so that a CUDA graph advances them too."""
        if self.warming_up:
            return self.kl_weights.add_(1 / self.warmup_updates).clamp_(max=self.final_weights)
        return self.final_weights if self.discounted and not self.dreg else None

    def joint_terms(self, z: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the decoder's terms and the prior's."""
        mean, log_sd = self.vae.decode(z, x)
        log_likelihood = _normal_log_prob((x - mean) / log_sd.exp(), log_sd)
        return log_likelihood, self.vae.prior.log_prob(z, self.vae.prior_context(x))

    def joint_vjp(self, z: Tensor, x: Tensor) -> JointVjp | None:
        """Return the same and their pullback, if the prior has one."""
        vae = self.vae
        prior = vae.prior.log_prob_vjp(z, vae.prior_context(x))
        if prior is None:
            return None
        log_prior, through_prior = prior
        mean, log_sd, through_decoder = vae.decode_vjp(z, x)
        precision = log_sd.neg().exp_()
        residual = (x - mean).mul_(precision)

        def pullback(by_likelihood: Tensor, by_log_prior: Tensor) -> list[Tensor]:
            by_mean = (residual * precision).mul_(by_likelihood)
            by_log_sd = torch.addcmul(by_likelihood, by_likelihood, residual.square(), value=-1).neg_()
            by_z, *by_decoder = through_decoder(by_mean, by_log_sd)
            by_prior, through_z, _ = through_prior(by_log_prior)
            return [through_z + by_z, by_prior.view(-1), *by_decoder]

        return _normal_log_prob(residual, log_sd), log_prior, pullback

    def terms(self, batch: Batch, generator: Generator | None) -> Terms:
        """Return a `Draw` for each copy of the rows."""
        return self._dreg_terms(batch, generator) if self._uses_dreg else super().terms(batch, generator)

    def terms_vjp(self, batch: Batch, generator: Generator | None) -> TermsVjp | None:
        """DReG has no pullback by hand."""
        return None if self._uses_dreg else super().terms_vjp(batch, generator)

    def _dreg_terms(self, batch: Batch, generator: Generator | None) -> Draw:
        """Return the same values, with the doubly reparameterised gradient (Tucker et al. 2018).

        The encoder's gradient takes only the path through z, weighted by the squared normalised weights.
        """
        copies = batch.repeat(self.training_samples)
        noise = self.noise(copies.values, generator).requires_grad_()
        z, log_diag = self.encoder(noise, copies.values)
        log_q = self.encoder.base.log_prob(noise) - log_diag
        # The score d log q / dz solves J^T v = d log q / d noise. J is triangular, so each pass settles a generation.
        (by_noise,) = torch.autograd.grad(log_q.sum(), noise, retain_graph=True)
        diagonal = log_diag.detach().exp()
        score = by_noise / diagonal
        for _ in self.encoder.wiring.generations[1:]:
            score = score + (by_noise - torch.autograd.grad(z, noise, score, retain_graph=True)[0]) / diagonal
        path = z.clone()
        entropy = -log_q.detach() - score * (path - path.detach())
        draw = Draw(*self.joint_terms(path, copies.values), entropy, path)
        normalised = importance_log_weights(draw, copies.weights).detach().view(self.training_samples, -1).softmax(0)
        path.register_hook(lambda gradient: gradient * normalised.view(-1, 1))
        return draw

    def loss(self, terms: Terms, weights: Tensor | None) -> Tensor:
        """Return the negative of the importance-weighted bound, which with one sample is the ELBO."""
        samples = self.training_samples
        copied = None if weights is None else weights.repeat(samples, 1)
        log_weights = importance_log_weights(terms, copied, self._next_kl_weights())
        return -(log_weights if samples == 1 else log_mean_exp(log_weights.view(samples, -1)))

    def row_losses(self, batch: Batch, generator: Generator | None = None) -> Tensor:
        """Outside training it is the true bound, whatever the weights of the KL terms."""
        if self.training:
            return super().row_losses(batch, generator)
        return -log_mean_exp(self.log_weights(batch, self.training_samples, generator))

    def measures(self, batch: Batch, generator: Generator | None = None) -> dict[str, Tensor]:
        """Return `nll` and `neg_elbo`, from the same draws."""

        def both(chunk: Batch, generator: Generator | None) -> Tensor:
            log_weights = self.log_weights(chunk, self.samples, generator)
            return -torch.stack([log_mean_exp(log_weights), log_weights.mean(0)], dim=1)

        nll, neg_elbo = self.evaluate(both, batch, generator).T
        return {"nll": nll, "neg_elbo": neg_elbo}

    def sample_jointly(self, count: int, generator: Generator) -> tuple[Tensor, Tensor]:
        """Draw from the prior, and then from the decoder."""
        base = self.encoder.base
        latent_noise = base.sample(count, len(self.vae.dag.latents), generator, generator.device)
        noise = base.sample(count, len(self.vae.dag.observed), generator, generator.device)
        return self.vae.generate(latent_noise, noise)

    def inversion_case(self, rows: Tensor, generator: Generator | None = None) -> tuple[Flow, Tensor, Tensor | None]:
        """The prior takes the rows' latents."""
        return self.vae.prior, self.posterior(rows, generator).detach(), self.vae.prior_context(rows)


def build(settings: Settings, spec: Spec, structure: Dag, columns: Columns) -> tuple[Autoencoding, Options]:
    """Build the settings' VAE."""
    vae, options = settings.entry.build(structure, settings.options)
    return Autoencoding(cast(Vae, vae), options), options
