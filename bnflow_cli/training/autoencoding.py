"""Training a VAE: the ELBO or the importance-weighted bound, with warm-up and DReG."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from bnflow_cli.errors import InputError, did_you_mean
from bnflow_cli.graph.dag import Dag
from bnflow_cli.models.flow import Flow
from bnflow_cli.models.vae import Vae
from bnflow_cli.training.variational import Variational, log_mean_exp

WARMUP_UPDATES, MOST_WARMUP_EPOCHS = 2_000, 100


def warmed_latents(choice: str, dag: Dag) -> list[bool]:
    """`select` takes the latents that have no observed child, which are the ones that tend to collapse."""
    if choice in ("all", "none"):
        return [choice == "all"] * len(dag.latents)
    if choice == "select":
        return [dag.latent.issuperset(dag.children[node]) for node in dag.latents]
    names = [choice] if choice in dag.latent else [name.strip() for name in choice.split(",")]
    for name in names:
        if name not in dag.latent:
            hint = did_you_mean(name, [*dag.latents, "none", "all", "select"])
            raise InputError(f"--warmup: {name!r} is not a latent node.{hint}")
    return [node in names for node in dag.latents]


class Autoencoding(Variational):
    kl_weights: Tensor
    final_weights: Tensor

    def __init__(self, vae: Vae, options: Mapping[str, Any]) -> None:
        super().__init__()
        self.vae, self.iw_samples, self.samples = vae, options["iw_samples"], options["nll_samples"]
        self.dreg = options.get("dreg", False)
        self.warmed, self.warmup_updates = warmed_latents(options["warmup"], vae.dag), 0
        self.warmup_epochs = options["warmup_epochs"]
        # A latent with no observed child can be bypassed at almost no cost, so over a long run it drifts into
        # collapse. A slightly cheaper KL term keeps it in use.
        final = torch.tensor(
            [options.get("deep_kl", 1.0) if deep else 1.0 for deep in warmed_latents("select", vae.dag)]
        )
        self.discounted = bool((final < 1).any())
        self.register_buffer("final_weights", final, persistent=False)
        self.register_buffer("kl_weights", final * ~torch.tensor(self.warmed), persistent=False)

    @property
    def encoder(self) -> Flow:
        return self.vae.encoder

    def begin_warmup(self, updates_per_epoch: int, epochs: int | None) -> int:
        if not any(self.warmed):
            return 0
        chosen = self.warmup_epochs or min(math.ceil(WARMUP_UPDATES / updates_per_epoch), MOST_WARMUP_EPOCHS)
        if epochs is not None:
            chosen = min(chosen, epochs // 2)
        self.warmup_updates = chosen * updates_per_epoch
        return chosen

    def end_warmup(self) -> None:
        self.warmup_updates = 0

    def _log_likelihood(self, z: Tensor, x: Tensor) -> Tensor:
        mean, log_sd = self.vae.decode(z, x)
        return (self.encoder.base.log_prob((x - mean) / log_sd.exp()) - log_sd).sum(1)

    def _log_prior(self, z: Tensor, x: Tensor) -> Tensor:
        return self.vae.prior.log_prob(z, self.vae.prior_context(x))

    def log_joint(self, z: Tensor, x: Tensor) -> Tensor:
        return self._log_likelihood(z, x) + self._log_prior(z, x).sum(1)

    def _copies(self, rows: Tensor) -> Tensor:
        return rows if self.iw_samples == 1 else rows.repeat(self.iw_samples, 1)

    def _next_kl_weights(self) -> Tensor:
        if not self.warmup_updates:
            return self.final_weights
        return self.kl_weights.add_(1 / self.warmup_updates).clamp_(max=self.final_weights)

    def loss(self, rows: Tensor) -> Tensor:
        if not self.training:
            return -log_mean_exp(self.log_weights(rows, self.iw_samples))
        x = self._copies(rows)
        if self.dreg and not self.warmup_updates:
            return self._dreg_loss(x)
        z, log_q = self.posterior(x)
        kl = log_q - self._log_prior(z, x)
        if self.warmup_updates or self.discounted:
            kl = kl * self._next_kl_weights()
        losses = kl.sum(1) - self._log_likelihood(z, x)
        return losses if self.iw_samples == 1 else -log_mean_exp(-losses.view(self.iw_samples, -1))

    def direct_gradient(self, rows: Tensor) -> tuple[Tensor, Tensor] | None:
        """A GPU replays the whole update, and would gain nothing."""
        vae = self.vae
        if rows.is_cuda or not vae.decoder.fused or (self.dreg and not self.warmup_updates):
            return None
        noise = self.noise(x := self._copies(rows))
        if (encoded := vae.encoder.vjp(noise, x)) is None:
            return None
        z, encoder_log_diag, through_encoder = encoded
        if (whitened := vae.prior.vjp(z, vae.prior_context(x))) is None:
            return None
        y, prior_log_diag, through_prior = whitened
        mean, log_sd, through_decoder = vae.decode_vjp(z, x)
        precision, weights = log_sd.neg().exp_(), self._next_kl_weights()
        misfit = (mean - x).mul_(precision)
        square = misfit.square()
        negative_kl = (encoder_log_diag + prior_log_diag).addcmul_(noise - y, noise + y, value=0.5)
        losses = torch.add(log_sd, square, alpha=0.5).sum(1).addmv_(negative_kl, weights, alpha=-1)
        if self.iw_samples == 1:
            loss, share = losses.mean(), losses.new_full((len(rows), 1), 1 / len(rows))
        else:
            log_weights = losses.neg().view(self.iw_samples, -1)
            loss, share = -log_mean_exp(log_weights).mean(), log_weights.softmax(0).view(-1, 1) / len(rows)
        by_y = share * weights
        by_log_diag = by_y.neg()
        by_z, *by_decoder = through_decoder(
            misfit.mul_(precision).mul_(share), torch.addcmul(share, share, square, value=-1)
        )
        by_prior, through_z, _ = through_prior(by_y.mul_(y), by_log_diag)
        by_encoder = through_encoder(through_z + by_z, by_log_diag)[0]
        return loss + x.shape[1] * math.log(2 * math.pi) / 2, torch.cat(
            [by_encoder.view(-1), by_prior.view(-1), *by_decoder]
        )

    def _dreg_loss(self, x: Tensor) -> Tensor:
        """The same value, with the doubly reparameterised gradient (Tucker et al. 2018).

        The encoder's gradient takes only the path through z, weighted by the squared normalised weights.
        """
        noise = self.noise(x).requires_grad_()
        z, log_diag = self.encoder(noise, x)
        log_q = (self.encoder.base.log_prob(noise) - log_diag).sum(1)
        # The score d log q / dz solves J^T v = d log q / d noise. J is triangular, so each pass settles a generation.
        (by_noise,) = torch.autograd.grad(log_q.sum(), noise, retain_graph=True)
        diagonal = log_diag.detach().exp()
        score = by_noise / diagonal
        for _ in self.encoder.wiring.generations[1:]:
            score = score + (by_noise - torch.autograd.grad(z, noise, score, retain_graph=True)[0]) / diagonal
        path = z.clone()
        log_q = log_q.detach() + (score * (path - path.detach())).sum(1)
        log_weights = (self.log_joint(path, x) - log_q).view(self.iw_samples, -1)
        normalised = log_weights.detach().softmax(0).view(-1, 1)
        path.register_hook(lambda gradient: gradient * normalised)
        return -log_mean_exp(log_weights)

    def measures(self, rows: Tensor) -> dict[str, Tensor]:
        def both(chunk: Tensor) -> Tensor:
            weights = self.log_weights(chunk, self.samples)
            return -torch.stack([log_mean_exp(weights), weights.mean(0)], dim=1)

        return dict(zip(("nll", "neg_elbo"), self.evaluate(both, rows).T, strict=True))

    def sample_jointly(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        sizes = len(self.vae.dag.latents), len(self.vae.dag.observed)
        return self.vae.generate(
            *(self.encoder.base.sample(count, size, generator, generator.device) for size in sizes)
        )

    def inversion_case(self, rows: Tensor) -> tuple[Flow, Tensor, Tensor | None]:
        return self.vae.prior, self.posterior(rows)[0].detach(), self.vae.prior_context(rows)
