"""Which entries `actions-runners` gets."""

import pytest

from tests.adopt.conftest import workflow

CHOICE = "{workflow_dispatch: {inputs: {gpu: {type: choice, options: [a, b]}}}, push: }"
CALLED = workflow(
    "{workflow_call: {inputs: {runner: {type: string, default: t4}}}}",
    unit="runs-on: '${{ inputs.runner }}'",
)


def test_an_entry_serves_the_labels_on_machines_that_have_them(adopted):
    out = adopted(
        workflow(
            lint="runs-on: ubuntu-24.04-arm",
            test="runs-on: [self-hosted, h100]",
            again="runs-on: [H100, Self-Hosted]",
            grouped="runs-on: {group: lab, labels: a10}",
            bare="runs-on: {group: cloud}",
        )
    )

    assert out.keys["actions-runners"] == [
        {"labels": ["self-hosted", "h100"], "runs-on": ["self-hosted", "h100"], "gate": "ci"},
        {"labels": ["a10"], "group": "lab", "runs-on": ["lab", "a10"], "gate": "ci"},
        {"group": "cloud", "runs-on": ["cloud"], "gate": "ci"},
    ]
    assert out.notes == ""


@pytest.mark.parametrize(
    ("runs_on", "matrix", "labels"),
    [
        ("[x, '${{ matrix.gpu }}']", "{gpu: [a, 3090]}", {"x a", "x 3090"}),
        ("'${{ matrix.on }}'", "{on: [ubuntu-latest], include: [{on: [x, b]}]}", {"x b"}),
        ("'${{ matrix.m.tags }}'", "{m: [{tags: [x, a]}, {tags: b}]}", {"x a", "b"}),
        ("'${{ matrix.g }}-${{ matrix.n }}'", "{g: [a], n: [1, 2], exclude: [{n: 2}]}", {"a-1"}),
        ("'${{ matrix.g }}'", """{g: "${{ fromJSON('[\\"a\\", \\"b\\"]') }}"}""", {"a", "b"}),
        ("'${{ matrix.g }}'", "{g: [a], shard: '${{ fromJSON(vars.SHARDS) }}'}", {"a"}),
        ("'${{ matrix.g }}'", f"{{g: [a, b], n: {[*range(200)]}}}", {"a", "b"}),
        ('''"${{ fromJSON('[\\"x\\", \\"a\\"]') }}"''', "{n: [1]}", {"x a"}),
        ('''"${{ vars.BIG == 'yes' && 'a' || 'b' }}"''', "{n: [1]}", {"a", "b"}),
        ('''"${{ matrix.n == 1 && 'a' || 'b' }}"''', "{n: [1]}", {"a"}),
        ('''"${{ case(github.actor == 'me', 'a', 'b') }}"''', "{n: [1]}", {"a", "b"}),
        ('''"${{ format('x-{0}', inputs.gpu || 'c') }}"''', "{n: [1]}", {"x-a", "x-b", "x-c"}),
        ("'${{ github.event.inputs.gpu }}'", "{n: [1]}", {"a", "b"}),
    ],
)
def test_every_value_of_an_expression_gets_an_entry(adopted, runs_on, matrix, labels):
    out = adopted(workflow(CHOICE, test=f"runs-on: {runs_on}, strategy: {{matrix: {matrix}}}"))

    assert out.labels == labels
    assert "Cannot tell" not in out.notes


def test_a_typed_input_gives_its_default_and_a_note(adopted):
    on = "{workflow_dispatch: {inputs: {gpu: {default: a}}}}"

    out = adopted(workflow(on, test="runs-on: 'x-${{ inputs.gpu }}'"))

    assert out.labels == {"x-a"}
    assert "ci.yml:3: A manual start may give `test` other labels" in out.notes


def test_the_events_inputs_are_text(adopted):
    on = "{workflow_dispatch: {inputs: {big: {type: boolean}}}}"
    runs_on = "${{ github.event.inputs.big == 'true' && 'a' || 'b' }}"

    assert adopted(workflow(on, test=f'runs-on: "{runs_on}"')).labels == {"a", "b"}


def test_a_called_workflow_is_followed_with_its_inputs(adopted, write):
    write("gpu.yml", CALLED)
    call = "uses: ./.github/workflows/gpu.yml"
    legs = "strategy: {matrix: {gpu: [a, b]}}, with: {runner: '${{ matrix.gpu }}'}"

    assert adopted(workflow(plain=call, each=f"{call}, {legs}")).labels == {"t4", "a", "b"}


def test_a_default_that_no_caller_uses_gets_no_entry(adopted, write):
    called = write("gpu.yml", CALLED)

    out = adopted(workflow(test="uses: ./.github/workflows/gpu.yml, with: {runner: a}"), called)

    assert out.labels == {"a"}


def test_another_repositorys_workflow_is_read_only_if_a_copy_is_named(adopted, write):
    text = workflow(test="uses: o/r/.github/workflows/job.yml@v1, with: {max-runners: 2}")

    out = adopted(text)

    assert "ci.yml:3: `test` calls `job.yml`, which is not here. Cannot tell" in out.notes
    assert "# .github/workflows/ci.yml:3: `test` calls" in out.text
    assert out.awaits("test / unit")
    assert adopted(text, write("copies/job.yml", CALLED)).labels == {"t4"}


def test_an_input_that_names_a_runner_is_taken_with_a_note(adopted):
    out = adopted(
        workflow(test="""uses: o/r/.github/workflows/j.yml@v1, with: {runs_on: '["x", "a"]'}""")
    )

    assert out.labels == {"x a"}
    assert "Its labels are taken from `runs_on`" in out.notes


@pytest.mark.parametrize(
    ("script", "labels"),
    [
        ("echo m=$(cat ci/matrix.json)", {"a", "self-hosted b"}),
        ('echo "m={\\"runner\\": [\\"c\\", \\"d\\"]}"', {"c", "d"}),
        ("runner = pick()", {"self-hosted replace-me"}),
    ],
)
def test_a_computed_matrix_gives_what_is_written_out_and_a_note(adopted, write, script, labels):
    write("ci/matrix.json", '{"include": [{"runner": "a"}, {"runner": ["self-hosted", "b"]}]}')

    out = adopted(f"""\
        on: pull_request
        jobs:
          plan:
            runs-on: ubuntu-latest
            outputs: {{m: "${{{{ steps.s.outputs.m }}}}"}}
            steps: [{{id: s, run: '{script}'}}]
          test:
            needs: plan
            strategy: {{matrix: "${{{{ fromJSON(needs.plan.outputs.m) }}}}"}}
            runs-on: ${{{{ matrix.runner }}}}
            steps: [{{run: make}}]
        """)

    assert out.labels == labels
    assert "ci.yml:10: Cannot tell" in out.notes


def test_a_label_from_a_steps_output_is_found(adopted):
    out = adopted(
        workflow(
            pick="runs-on: ubuntu-latest, outputs: {on: '${{ steps.s.outputs.label }}'}, "
            """steps: [{id: s, run: 'echo "label=a" >> $GITHUB_OUTPUT'}]""",
            test="needs: pick, runs-on: '${{ needs.pick.outputs.on }}'",
        )
    )

    assert out.labels == {"a"}


def test_windows_and_macos_are_awaited_but_not_served(adopted):
    out = adopted(workflow(mac="runs-on: [self-hosted, macOS]", win="runs-on: gpu-windows-2"))

    assert out.labels == set()
    assert out.patterns == ["mac", "win"]
    assert out.notes.count("which Flopgate cannot serve") == 2


def test_groups_that_cannot_be_told_apart_get_a_note(adopted):
    out = adopted(workflow(a="runs-on: {group: small}", b="runs-on: {group: large}"))

    assert "GitHub does not say which group" in out.notes


def test_a_shell_variable_named_like_the_output_gives_its_values(adopted):
    script = """[ $BIG ] && LABEL="a" || LABEL="b"; echo "label=$LABEL" >> $GITHUB_OUTPUT"""

    out = adopted(
        workflow(
            pick="runs-on: ubuntu-latest, outputs: {on: '${{ steps.s.outputs.label }}'}, "
            f"steps: [{{id: s, run: '{script}'}}]",
            test="needs: pick, runs-on: '${{ needs.pick.outputs.on }}'",
        )
    )

    assert out.labels == {"a", "b"}
