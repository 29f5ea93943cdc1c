from respool.tools.reading import only_reads

READING = """\
ls -la src/*.py
cd src && grep -rn 'a|b' . | sort -u | uniq -c | head -5
cat $HOME/notes 2>/dev/null
jq '$ENV["A"]' $HOME/[ab].json
rg --pretty -g '*.py' needle
find . -name '*.py' -type f
sed -n 10,20p file
git log --oneline -5
git diff 'HEAD~1' --stat -- src
git --no-pager grep -n --or needle
git branch -a"""

WRITING = """\
touch a
./ls
ls > a
ls; rm a
cat a | tee b
echo $(rm a)
echo $HOME['$(rm a)']
echo "$#path[path[\\$(rm a)]]"
echo $HOME:F:'$(rm a)':h
PAGER=rm git log
env rm a
ls | xargs rm
rg --pre rm needle
rg needle *
find . -delete
sed -i s/a/b/ file
sed -n 1p -i file
sed -n '1w out' file
sort -uo a a
sort --out=a a
sort --compress-program=rm a
uniq a b
tree -o a
git
git commit -m a
git -C vendor status
cd vendor && git status
git -c core.pager=rm log
git --no-pager stash
git diff --output=a
git grep -nOrm needle
git grep --open-files-in-pager=rm needle
git log $OPTION
git branch new
git branch -D old
git tag --list -d old"""


def test_only_what_certainly_reads_counts_as_reading():
    assert [line for line in READING.splitlines() if not only_reads(line)] == []
    assert [line for line in WRITING.splitlines() if only_reads(line)] == []
