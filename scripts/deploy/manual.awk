# Turns argp's help into roff. The input is the program's help and then, after a line "@verb NAME",
# each verb's. A verb's section leaves out the options that it shares with the program.

function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/`/, "\\(ga", text)
    return "\\&" text
}

function add(text) {
    body[part] = body[part] text "\n"
}

function stop_example() {
    if (in_example)
        add(".EE\n.nh")
    in_example = 0
}

function flush_option(    count, names, i, tag, key) {
    if (forms == "")
        return
    key = forms SUBSEP meaning
    if (verb == "" || !(key in common)) {
        count = split(forms, names, ", ")
        for (i = 1; i <= count; i++) {
            names[i] = escape(names[i])
            sub(/\[?[= ]/, "\\fR&\\fI", names[i])
            tag = tag (i > 1 ? ", " : "") "\\fB" names[i] "\\fR"
        }
        if (heading != "" && verb == "")
            add(".SS " escape(heading))
        add(".TP\n" tag "\n" escape(meaning))
        heading = ""
    } else if (forms !~ /--(help|usage|version)$/) {
        shared = shared (shared == "" ? "" : ", ") escape(long_names(forms))
    }
    if (verb == "")
        common[key] = 1
    forms = ""
}

function long_names(text) {
    sub(/^-., /, "", text)
    gsub(/\[?=[^ ]*[^ ,]/, "", text)
    return text
}

function finish_verb() {
    flush_option()
    stop_example()
    if (shared != "")
        add(".PP\nAlso takes these, described above:\n" shared ".")
    shared = ""
}

BEGIN { part = "description" }

/^@verb / {
    finish_verb()
    verb = $2
    part = "verbs"
    past_options = in_verbs = 0
    add(".SS " escape(verb))
    next
}

/^(Usage:|  or: ) / {
    sub(/^(Usage:|  or: ) /, "")
    name = verb == "" ? $1 : $1 " " $2
    usage = "\\fB" escape(name) "\\fR" escape(substr($0, length(name) + 1)) "\n.br"
    if ($0 !~ / VERB /)
        body["synopsis"] = body["synopsis"] usage "\n"
    next
}

/^Mandatory or optional arguments/ { past_options = 1; next }

/^$/ {
    flush_option()
    stop_example()
    in_verbs = 0
    next
}

!past_options && /^(  -[^ -]|      --)/ {
    flush_option()
    if (verb == "")
        part = "options"
    sub(/^ +/, "")
    # A short option with no long form has its argument after a blank.
    if (!match($0, /^(-[^ ]+, )*--[^ ]+/) && !match($0, /^-. [^ ]+/))
        match($0, /^-./)
    forms = substr($0, 1, RLENGTH)
    meaning = substr($0, RLENGTH + 1)
    sub(/^ +/, "", meaning)
    if (forms ~ /--help$/)
        heading = "Help"
    next
}

forms != "" && /^        / {
    sub(/^ +/, "")
    meaning = meaning (meaning == "" ? "" : " ") $0
    next
}

!past_options && /^ [^ ]/ {
    flush_option()
    heading = substr($0, 2)
    sub(/:$/, "", heading)
    next
}

verb == "" && /^Verbs:/ { in_verbs = 1; next }
in_verbs { next }
verb == "" && /^Examples:/ { part = "examples"; next }
verb == "" && sub(/^Exit status: /, "") { part = "status" }

/^  / {
    if (!in_example)
        add(".PP\n.EX")
    in_example = 1
    add(escape(substr($0, 3)))
    next
}

{
    stop_example()
    if (verb == "" && past_options && part != "status")
        part = "description"
    add((body[part] == "" ? "" : ".PP\n") escape($0))
}

END {
    finish_verb()
    print ".nh\n.ad l"
    print ".SH NAME\nxprof\\-bpf, xprof\\-bpf\\-slurm \\- profile a running training job for XProf"
    printf ".SH SYNOPSIS\n%s", body["synopsis"]
    print "\\fBxprof\\-bpf\\-slurm\\fR JOB[.STEP] \\-o LOGDIR [OPTION...]"
    printf ".SH DESCRIPTION\n%s.SH OPTIONS\n%s", body["description"], body["options"]
    printf ".SH VERBS\n%s.SH EXAMPLES\n%s", body["verbs"], body["examples"]
    printf ".SH EXIT STATUS\n%s", body["status"]
}
